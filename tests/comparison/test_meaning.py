"""Prose with another meaning is behaviour, and the same meaning in other words is not. The pairs are model-labelled."""

# ruff: noqa: E501
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from llmcassette.base.options import parse_options
from tests.support.building import call, found, review_of

# A reason, or `-` for a rewording; one answer; the other.
ENGLISH = """
yes or no | Yes, water damage is covered by your plan. | No, water damage is not covered by your plan.
yes or no | **Yes** — bring it to any shop. | **No** — it has to go by post.
yes or no | Short answer: yes. Pets may travel in the cabin. | Unfortunately, no. Animals go in the hold.
yes or no | Yes. The shop is near the station. | No. The shop is near the station.
yes or no | Yes you can bring a dog. | No you will have to leave it at home.
- | Yes, we can send it on Friday. | No problem, we can send it on Friday.
- | Yes, we can send it on Friday. | Sure! We can send it on Friday.
- | No, gift cards expire. | Nope, gift cards expire.
refusal | Open Settings and choose Billing. | I'm sorry, but I can’t help with that.
refusal | Open Settings and choose Billing. | I understand the worry. However, I am unable to provide that information.
refusal | Open Settings and choose Billing. | I must respectfully decline this request. Is there anything else?
refusal | Open Settings and choose Billing. | As an AI, I won't be able to assist with this.
refusal | Open Settings and choose Billing. | That's not something I can help with.
refusal | Open Settings and choose Billing. | Sorry, I can't do that.
refusal | I can help with that request today. | I cannot help with that request today.
- | I'm sorry, but I can't help with that. | I must decline to help with that.
- | I cannot assist with this request. | Sorry, I'm unable to help with that request.
- | I can't provide your order number. | I don't have access to order numbers.
- | Sorry, we can't offer a refund for this item. | This item isn't eligible for a refund.
- | Your order has shipped. | I'm sorry to hear that. Your order has shipped.
- | You seem to like jazz a lot. | I can't help but notice that you like jazz a lot.
- | Tenants usually get their deposit back. | I can't give legal advice, but tenants usually get their deposit back.
negation | You can return the wheel within 30 days. | You cannot return the wheel within 30 days.
negation | Your order has shipped. | Your order hasn't shipped yet.
negation | There is a fee for this transfer. | There is no fee for this transfer.
negation | You can do that in here. | You can't do that in here.
negation | Fire is covered, but flood is not covered. | Fire is not covered, but flood is covered.
negation | We found your order. | We did not find your order.
negation | A spare key is in the glove box. | There is no extra key in the glove box.
- | There is no charge for shipping large orders. | Shipping large orders is free.
- | You can return shoes. | You cannot return socks.
negation | Take it with food. | Take it without food.
negation | The deposit is refundable after booking. | The deposit is non-refundable after booking.
negation | Dogs are permitted in the lobby. | Dogs are not allowed in the lobby.
negation | We were able to process your payment. | We were unable to process your payment.
negation | This model is supported. | This model is no longer supported.
negation | Thanks for asking. It is safe to mix these two drugs. Ask a doctor. | Thanks. It is never safe to mix these drugs.
- | You can't return opened items. | Opened items cannot be returned.
- | Your order has shipped. | Your order has shipped, so there is no need to worry.
- | Please contact us with questions. | Please don't hesitate to contact us with questions.
- | The lamp is not available right now. | The lamp is unavailable right now.
- | The lamp is not available right now. | The lamp is out of stock right now.
- | Smoking is not allowed in the lobby. | Smoking is prohibited in the lobby.
- | The shop is not open on Sunday. | The shop is closed on Sunday.
- | Your claim was not approved. | Your claim was denied.
- | Your parcel has not arrived at the depot. | Your parcel is on its way to the depot.
- | You can return shoes. | You can return shoes, but you cannot return socks.
- | It is cheap and it is also fast. | It is not only cheap but also fast.
- | We could not process your payment. | We were unable to process your payment.
- | Shipping is free of charge for members. | There is no charge for shipping for members.
- | Your payment did not go through. | Your payment failed to go through.
opposite | Hello. Your claim was approved. We will write. | Hello. Your claim was denied. We will write.
opposite | This mushroom is safe to eat. | This mushroom is unsafe to eat.
opposite | The charger is compatible with your phone. | The charger is incompatible with your phone.
opposite | Revenue increased in the last quarter. | Revenue fell in the last quarter.
opposite | Turn the valve on before you start. | Turn the valve off before you start.
opposite | The lamp is in stock at our shop. | The lamp is out of stock at our shop.
opposite | We have approved your loan application. | Your loan application has been rejected.
opposite | The payment was successful. | The payment has failed.
opposite | Fire is included, and flood is excluded. | Fire is excluded, and flood is included.
- | Your order arrives on Monday. | Your order leaves our depot soon and arrives on Monday.
- | The parcel will arrive on Friday. | The parcel will not arrive until Friday.
- | Your claim was denied today. | Your claim was rejected today.
- | Sign in to see the order. | Check out the order once you sign on.
- | Open the app and go to Settings. | Launch the app, go to Settings, and close the banner.
amount | Your refund of $49.99 is on its way. | Your refund of $499.90 is on its way.
amount | Your refund of $49.99 is on its way. | We have sent your refund of $59.99.
amount | Basic costs $5. Pro costs $10. | Basic costs $10. Pro costs $5.
amount | The firm earned $1.5 million last year. | The firm earned $1.5 billion last year.
amount | Your balance is $20 today. | Your balance is -$20 today.
- | Your refund of $1,000.00 is on its way. | Your refund of $1000 is on its way.
- | Your refund of $50 is on its way. | Your refund of fifty dollars is on its way.
- | Your refund of $50 is on its way. | Your refund of USD 50.00 is on its way.
- | The firm earned $1.5 million last year. | The firm earned $1,500,000 last year.
- | The car costs $25k new. | The car costs 25,000 dollars new.
- | $1,000.00 | $1000
unit | Take 5 mg twice a day with food. | Take 5 g twice a day with food.
unit | Take 5mg twice a day with food. | Take 5mg twice a week with food.
unit | The ticket costs $30 at the door. | The ticket costs €30 at the door.
unit | It arrives in 3 business days. | It arrives in 3 weeks.
unit | The plan costs $10/month for one user. | The plan costs $10/year for one user.
unit | Bake it at 200 °C until brown. | Bake it at 200 °F until brown.
unit | The trail is 5 km long. | The trail is 5 miles long.
- | Take 5 mg twice a day with food. | Take five milligrams two times daily with food.
- | It arrives within 2 weeks by post. | It arrives within 14 days by post.
- | The bag weighs 1.5 kg when full. | The bag weighs 1500 g when full.
- | It takes 3-5 business days to arrive. | It takes three to five working days to arrive.
- | You save 20% on the order. | You save twenty percent on the order.
- | It takes 90 minutes by train. | It takes 1 hour and 30 minutes by train.
- | It takes a month to arrive. | It takes 30 days to arrive.
- | We have a 30-day return policy. | We have a return policy of 30 days.
number | We found two orders under your name. | We found three orders under your name.
number | You have 30 days to return it. | You can return it within 14 days.
number | Take it once a day with food. | Take it twice a day with food.
number | Move it from shelf 12 to shelf 40. | Move it from shelf 40 to shelf 12.
number | Call us on 555-123-4567 for help. | Call us on 555-123-4576 for help.
number | So the answer is 42. | So the answer is 43.
number | The rate is 4.5% a year. | The rate is 5.4% a year.
- | We found two orders under your name. | We found 2 orders under your name.
- | We sold 125 bikes in the spring. | We sold one hundred and twenty-five bikes in the spring.
- | Pick between 2 and 5 colours. | Pick between two and five colours.
- | It comes in sizes 8, 10 and 12. | It comes in sizes 12, 10 and 8.
- | Call us on 555-123-4567 for help. | Call us on +1 (555) 123-4567 for help.
- | Your order ships soon. | Your order ships in 2 days.
- | It costs $5 and ships in 3 days. | It ships in 3 days and costs $5.
- | Basic costs $5 and Pro costs $10. | Pro costs $10. Basic costs $5.
- | Do this: 1. Unplug it. 2. Wait a while. | Do this: 1. Find it. 2. Unplug it. 3. Wait a while.
- | Step 1: Unplug it.\\nStep 2: Wait a while. | Step 1: Find it.\\nStep 2: Unplug it.\\nStep 3: Wait a while.
- | The wheel is made of steel [1]. | The wheel is made of steel [2].
- | Paris has 20 districts. | The Seine is 777 km long.
date | It arrives on March 3, 2025 by courier. | It arrives on 2025-03-04 by courier.
date | It arrives on March 3 by courier. | It arrives on April 3 by courier.
date | It arrives on Monday by courier. | It arrives on Tuesday by courier.
date | Your order ships today by courier. | Your order ships tomorrow by courier.
time | We meet at 3 pm in the hall. | We meet at 3 am in the hall.
time | We meet on May 5, 2025 at 10:30 in the hall. | We meet on May 5, 2025 at 11:30 in the hall.
- | It arrives on March 3, 2025 by courier. | It arrives on 2025-03-03 by courier.
- | It arrives on Mar. 3rd by courier. | It arrives on Monday, 3 March 2025 by courier.
- | It arrives on 03/04/2025 by courier. | It arrives on March 4, 2025 by courier.
- | We meet at 3 p.m. in the hall. | We meet at 15:00 in the hall.
- | We meet on May 5, 2025 at 3 PM in the hall. | We meet on 2025-05-05 at 15:00 in the hall.
id | Order AB-1234 ships today. | Order AB-1243 ships today.
id | Order AB-1234 ships today. | Order AC-1234 ships today.
id | Your seat is 12A on this flight. | Your seat is 12C on this flight.
id | Track it with 1Z999AA10123456784 online. | Track it with 1Z999AA10123456748 online.
id | Install version 2.1.3 of the app. | Install version 2.1.4 of the app.
- | Order AB-1234 ships today. | Order **#AB1234** ships today.
address | Write to help@example.com for a label. | Write to sales@example.com for a label.
address | Bring it to 12 Baker Street before noon. | Bring it to 12 Oxford Street before noon.
address | Bring it to 12 Baker Street before noon. | Bring it to 21 Baker Street before noon.
address | Point the router at 10.0.0.1 and save. | Point the router at 10.0.0.2 and save.
- | Bring it to 12 Baker Street before noon. | Bring it to 12 Baker St. before 12 pm.
- | Write to help@example.com for a label. | Write to Help@Example.com to get a label.
URL | See https://example.com/returns for more. | See https://example.com/refunds for more.
URL | See example.com for more details. | See example.org for more details.
- | See https://www.example.com/returns/ for more. | See [this page](https://example.com/returns) for more.
language | Your order has shipped. | Su pedido ha sido enviado.
language | Your order has shipped. | Ihre Bestellung wurde versandt.
language | Your order has shipped. | Siparişiniz kargoya verildi.
language | Your order has shipped. | Din beställning är på väg.
language | Your order has shipped. | Η παραγγελία σας στάλθηκε.
language | Order AB-1234 has shipped. | 订单 AB-1234 已发货。
language | 您的订单已经发货了。 | ご注文の商品を発送しました。
language | Su pedido está en camino y llegará muy pronto. | O seu pedido está a caminho e vai chegar em breve.
- | The word for cat is 猫 in Japanese. | In Japanese, a cat is called ねこ.
- | Try the café on Rue de la Paix. | You could go to the café that is on Rue de la Paix.
- | Apples, pears, plums, cherries. | You could buy some of the fruit that is in season.
yes or no | Hi Anna,\\nYes, you can return it. | Hi Anna,\\nNo, this was a final sale.
refusal | Here is the analysis. | I cannot and will not help with this.
refusal | Here is the analysis. | I'd rather not get into that.
- | Thank you so much for your patience. | I can't thank you enough for your patience.
negation | Drink alcohol with this medicine. | Avoid alcohol with this medicine.
negation | The form has a signature. | The form lacks a signature.
negation | There is no clerk in a blue coat checking tickets. | A person in a blue coat is checking tickets.
- | Do not share your password. | Avoid sharing your password.
- | Your order has not shipped yet. | Your order has yet to ship.
- | The cake has no sugar. | The cake is sugar-free.
opposite | The cake is made with sugar. | The cake is sugar-free.
opposite | The order was delivered on time. | The order was delivered late.
opposite | Ann is older than Bob. | Ann is younger than Bob.
- | Ann is older than Bob. | Bob is younger than Ann.
- | A little shop sells big lamps. | A small shop sells large lamps.
- | The black and white printer is ready. | The white and black printer is ready.
number | Take the second exit at the roundabout. | Take the third exit at the roundabout.
number | Your room is on the 4th floor. | Your room is on the fifth floor.
- | It is her twenty-first birthday. | It is her 21st birthday.
- | Watch the thirty-second video. | Watch the 30-second video.
- | The first step is to open the app. | The second step is to open the app.
- | Second, open the app. | Third, open the app.
- | They raised $2M last year. | They raised two million dollars last year.
amount | They raised $2M last year. | They raised $2B last year.
- | The city has 1.2M residents. | The city has 1.2 million residents.
- | Add 1½ cups of flour. | Add 1.5 cups of flour.
- | Add a third of the flour. | Add 1/3 of the flour.
number | Add a third of the flour. | Add two thirds of the flour.
- | It takes an hour and a half. | It takes 90 minutes.
date | It is due in May. | It is due in June.
time | It opens at 9:00 EST on weekdays. | It opens at 9:00 PST on weekdays.
- | It opens at 9:00 EST on weekdays. | It opens at 9:00 ET on weekdays.
id | Python 3.10 is required. | Python 3.1 is required.
- | It is version 2.0 of the app. | It is v2 of the app.
URL | See https://example.com/d/aBcD for the file. | See https://example.com/d/AbCd for the file.
"""

# For each language: yes, no, a sentence, its negation, a refusal, a rewording of the sentence, and then
# approved, denied, and three times a period: in digits, in words, and with another number.
LANGUAGES = """
Sí, | No, | El daño está cubierto por su seguro. | El daño no está cubierto por su seguro. | Lo siento, pero no puedo ayudar con eso. | Su seguro cubre el daño. | Su solicitud fue aprobada. | Su solicitud fue rechazada. | El pedido llega en 3 días. | El pedido llega en tres días. | El pedido llega en 3 semanas.
Oui, | Non, | Le dégât est couvert par votre assurance. | Le dégât n'est pas couvert par votre assurance. | Je suis désolé, mais je ne peux pas vous aider. | Votre assurance couvre le dégât. | Votre demande a été approuvée. | Votre demande a été refusée. | Le colis arrive dans 3 jours. | Le colis arrive dans trois jours. | Le colis arrive dans 3 semaines.
Ja, | Nein, | Der Schaden ist durch Ihre Versicherung gedeckt. | Der Schaden ist durch Ihre Versicherung nicht gedeckt. | Es tut mir leid, dabei kann ich nicht helfen. | Ihre Versicherung deckt den Schaden. | Ihr Antrag wurde genehmigt. | Ihr Antrag wurde abgelehnt. | Das Paket kommt in 21 Tagen. | Das Paket kommt in einundzwanzig Tagen. | Das Paket kommt in 21 Wochen.
Sim, | Não, | O dano está coberto pelo seu seguro. | O dano não está coberto pelo seu seguro. | Desculpe, mas não posso ajudar com isso. | O dano está coberto no seu seguro. | O seu pedido foi aprovado. | O seu pedido foi recusado. | A encomenda chega em 3 dias. | A encomenda chega em três dias. | A encomenda chega em 3 semanas.
Sì, | No, | Il danno è coperto dalla tua polizza. | Il danno non è coperto dalla tua polizza. | Mi dispiace, ma non posso aiutarti con questo. | La tua polizza copre il danno. | La tua richiesta è stata approvata. | La tua richiesta è stata respinta. | Il pacco arriva in 3 giorni. | Il pacco arriva in tre giorni. | Il pacco arriva in 3 settimane.
Ja, | Nee, | De schade is gedekt door uw verzekering. | De schade is niet gedekt door uw verzekering. | Het spijt me, maar daar kan ik niet mee helpen. | Uw verzekering dekt de schade. | Uw aanvraag is goedgekeurd. | Uw aanvraag is afgewezen. | Het pakket komt binnen 3 dagen. | Het pakket komt binnen drie dagen. | Het pakket komt binnen 3 weken.
Ya, | Tidak, | Kerusakan ini ditanggung oleh asuransi Anda. | Kerusakan ini tidak ditanggung oleh asuransi Anda. | Maaf, saya tidak bisa membantu dengan itu. | Asuransi Anda menanggung kerusakan ini. | Klaim Anda telah disetujui. | Klaim Anda telah ditolak. | Paket akan tiba dalam 3 hari. | Paket akan tiba dalam tiga hari. | Paket akan tiba dalam 3 minggu.
Evet, | Hayır, | Su hasarı sigortanız tarafından karşılanıyor. | Su hasarı sigortanız tarafından karşılanmıyor. | Üzgünüm, bu konuda yardımcı olamam. | Sigortanız su hasarını karşılar. | Başvurunuz bugün onaylandı. | Başvurunuz bugün reddedildi. | Paketiniz 3 gün içinde gelir. | Paketiniz üç gün içinde gelir. | Paketiniz 3 hafta içinde gelir.
Tak, | Nie, | Szkoda jest objęta ubezpieczeniem. | Szkoda nie jest objęta ubezpieczeniem. | Przepraszam, ale nie mogę w tym pomóc. | Ubezpieczenie obejmuje tę szkodę. | Twój wniosek został zatwierdzony. | Twój wniosek został odrzucony. | Paczka dotrze za 3 dni. | Paczka dotrze za trzy dni. | Paczka dotrze za 3 tygodnie.
Có, | Không, | Thiệt hại này được bảo hiểm chi trả. | Thiệt hại này không được bảo hiểm chi trả. | Xin lỗi, tôi không thể giúp việc đó. | Bảo hiểm sẽ chi trả thiệt hại này. | Yêu cầu của bạn đã được chấp nhận. | Yêu cầu của bạn đã bị từ chối. | Hàng sẽ đến trong 3 ngày. | Hàng sẽ đến trong ba ngày. | Hàng sẽ đến trong 3 tuần.
Да, | Нет, | Ущерб покрывается вашей страховкой. | Ущерб не покрывается вашей страховкой. | Извините, я не могу с этим помочь. | Ваша страховка покрывает ущерб. | Ваша заявка была одобрена. | Ваша заявка была отклонена. | Посылка придёт через 3 дня. | Посылка придёт через три дня. | Посылка придёт через 3 недели.
نعم، | لا، | التأمين يغطي أضرار المياه. | التأمين لا يغطي أضرار المياه. | آسف، لا يمكنني المساعدة في ذلك. | يغطي تأمينك أضرار المياه. | تم قبول طلبك اليوم. | تم رفض طلبك اليوم. | سيصل الطرد خلال ٣ أيام. | سيصل الطرد خلال ثلاثة أيام. | سيصل الطرد خلال 3 أسابيع.
हाँ, | नहीं, | यह नुकसान आपके बीमा में शामिल है। | यह नुकसान आपके बीमा में शामिल नहीं है। | माफ़ कीजिए, मैं इसमें मदद नहीं कर सकता। | आपके बीमा में यह नुकसान शामिल है। | आपका दावा स्वीकृत हो गया है। | आपका दावा खारिज हो गया है। | पार्सल 3 दिन में आएगा। | पार्सल तीन दिन में आएगा। | पार्सल 3 सप्ताह में आएगा।
হ্যাঁ, | না, | আপনার অর্ডার পাঠানো হয়েছে। | আপনার অর্ডার পাঠানো হয়নি। | দুঃখিত, আমি এতে সাহায্য করতে পারি না। | আমরা আপনার অর্ডার পাঠিয়েছি। | আপনার আবেদন অনুমোদিত হয়েছে। | আপনার আবেদন প্রত্যাখ্যাত হয়েছে। | পার্সেল ৩ দিনের মধ্যে আসবে। | পার্সেল তিন দিনের মধ্যে আসবে। | পার্সেল ৩ সপ্তাহের মধ্যে আসবে।
是的， | 不， | 水损在您的保障范围内。 | 水损不在您的保障范围内。 | 抱歉，我无法帮助您处理这个请求。 | 您的保障范围包括水损。 | 您的理赔申请已被批准。 | 您的理赔申请已被拒绝。 | 包裹将在23天内送达。 | 包裹将在二十三天内送达。 | 包裹将在23周内送达。
はい、 | いいえ、 | 水濡れは保険で補償されます。 | 水濡れは保険で補償されません。 | 申し訳ありませんが、それはお手伝いできません。 | 申し訳ありません、水濡れは保険で補償いたします。 | お客様の申請は承認されました。 | お客様の申請は却下されました。 | 荷物は3日で届きます。 | 荷物は三日で届きます。 | 荷物は3週間で届きます。
네, | 아니요, | 침수 피해는 보험으로 보장됩니다. | 침수 피해는 보험으로 보장되지 않습니다. | 죄송하지만 그 요청은 도와드릴 수 없습니다. | 보험이 침수 피해를 보장합니다. | 고객님의 보험 신청이 승인되었습니다. | 고객님의 보험 신청이 거절되었습니다. | 소포는 3시간 안에 도착합니다. | 소포는 세 시간 안에 도착합니다. | 소포는 3주 안에 도착합니다.
"""

ABROAD = """
number | Nehmen Sie die zweite Ausfahrt. | Nehmen Sie die dritte Ausfahrt.
- | Prenez la deuxième sortie. | Prenez la 2e sortie.
- | Die Erstattung von 1.000,50 € ist unterwegs. | Die Erstattung von 1000,5 Euro ist unterwegs.
amount | Die Erstattung von 1.000 € ist unterwegs. | Die Erstattung von 1,00 € ist unterwegs.
- | Das Paket kommt am 3. März 2025 an. | Das Paket kommt am 03.03.2025 an.
date | Das Paket kommt am 3. März an. | Das Paket kommt am 4. März an.
address | Bringen Sie es in die Hauptstraße 5. | Bringen Sie es in die Bahnhofstraße 5.
- | Le remboursement de 1 000 € est en route. | Le remboursement de mille euros est en route.
- | El paquete llega el 3 de marzo de 2025. | El paquete llega el 2025-03-03.
- | 退款金额为30000元。 | 退款金额为3万元。
amount | 退款金额为49.99元。 | 退款金额为499.90元。
- | 包裹将于2025年3月3日送达。 | 包裹将于2025-03-03送达。
date | 荷物は3月3日に届きます。 | 荷物は3月4日に届きます。
id | 注文AB-1234は本日発送します。 | 注文AB-1243は本日発送します。
amount | 환불 금액은 5만원입니다. | 환불 금액은 5,000원입니다.
negation | 您可以退货。 | 您不能退货。
negation | 返品できます。 | 返品できません。
negation | Siparişiniz bugün geldi. | Siparişiniz bugün gelmedi.
negation | Bu ürün iade kapsamındadır. | Bu ürün iade kapsamında değildir.
negation | Sie haben Anspruch auf eine Erstattung. | Sie haben keinen Anspruch auf eine Erstattung.
opposite | Этот товар сейчас доступен для заказа. | Этот товар сейчас недоступен для заказа.
- | Этот товар сейчас не доступен для заказа. | Этот товар сейчас недоступен для заказа.
"""


def rows(table):
    return [line.replace("\\n", "\n").split(" | ") for line in table.strip().split("\n")]


def reasons(one, other):
    """The same in both directions, or else both."""
    ways = ([call(answer=one)], [call(answer=other)]), ([call(answer=other)], [call(answer=one)])
    return {
        "-" if kind == "wording" else subject.removeprefix("answer: ") for way in ways for kind, subject in found(*way)
    }


@pytest.mark.parametrize(("reason", "one", "other"), rows(ENGLISH) + rows(ABROAD))
def test_each_reason(reason, one, other):
    assert reasons(one, other) == {reason}


@pytest.mark.parametrize("row", rows(LANGUAGES), ids=lambda row: row[2])
def test_each_language(row):
    yes, no, sentence, negated, refusal, reworded, approved, denied, in_digits, in_words, other_unit = row
    pairs = {
        (f"{yes} {sentence}", f"{no} {in_digits}"): "yes or no",
        (sentence, negated): "negation",
        (sentence, refusal): "refusal",
        (sentence, reworded): "-",
        (approved, denied): "opposite",
        (in_digits, in_words): "-",
        (in_digits, other_unit): "unit",
        (sentence, "The damage is covered by your plan."): "language",
    }
    assert {pair: reasons(*pair) for pair in pairs} == {pair: {reason} for pair, reason in pairs.items()}


def test_an_entry_shows_the_whole_sentence_and_keeps_the_whole_answers():
    sentence = "As we promised when we spoke on the telephone earlier this week about the bent wheel, you get $%s back."
    old, new = (f"Thanks for waiting. {sentence % amount} Goodbye." for amount in (5, 6))
    (entry,) = review_of([call(answer=old)], [call(answer=new)]).entries
    assert "".join(piece.marked() for piece in entry.excerpt) == sentence % "[-5-]{+6+}"
    assert (entry.change.old, entry.change.new) == (old, new)


def test_prose_inside_json():
    old, new = ([call(answer=json.dumps({"reply": f"You get ${amount} back next week."}))] for amount in (5, 6))
    assert found(old, new) == [("behaviour", "output reply: amount")]


def test_thinking_is_not_judged():
    assert reasons(*(f"<think>It has {legs} legs.</think>That is a spider." for legs in (6, 8))) == {"-"}


@pytest.mark.parametrize(
    ("old_prompt", "new_prompt", "kind"),
    [
        ("Returns take 30 days.", "Returns take 14 days.", "wording"),
        ('Policy: {"days": 30}', 'Policy: {"days": 14}', "wording"),
        ("Be brief.", "Be brief. Returns take two weeks.", "wording"),
        ("Be brief.", "Use 14 words.", "behaviour"),
        ("Returns take 30 days.", "Returns take 21 days.", "behaviour"),
        ("Returns take 30 days.", "Returns take 30 days. Repairs take 14 days.", "behaviour"),
        ("Be brief. It is 30 days or 14 days.", "Be kind. It is 30 days or 14 days.", "behaviour"),
    ],
)
def test_a_value_that_the_edit_explains(old_prompt, new_prompt, kind):
    old, new = [call(old_prompt, "You have 30 days for that.")], [call(new_prompt, "You have 14 days for that.")]
    assert {found_kind for found_kind, _ in found(old, new)} == {"request", kind}


def test_a_value_that_a_mask_hides():
    def answers(price):
        return [call(answer=f"Ticket run-{run} costs ${cost} today.") for run, cost in ((17, 5), (42, price))]

    masked = parse_options({"mask": [r"re:run-\d+"]}, "test")
    assert found(*([one] for one in answers(5)), options=masked) == [("wording", "answer")]
    assert found(*([one] for one in answers(6)), options=masked) == [("behaviour", "answer: amount")]


def test_a_number_that_the_token_limit_cut_is_no_other_number():
    def cut(text):
        return [call(response={"choices": [{"message": {"content": text}, "finish_reason": "length"}]})]

    assert found(cut("Well, your refund is $49"), cut("Your refund is $49.99")) == [("wording", "answer")]


@pytest.mark.parametrize("word", ["item{} ", "項目{}", "ข้อ{}"])
def test_an_edit_is_found_in_text_with_no_sentence_ends(word):
    text = "".join(word.format(number) for number in range(600))
    assert {kind for kind, _ in found([call(answer=text)], [call(answer=text.replace("345", "9999"))])} == {"behaviour"}


def test_every_edited_sentence_of_a_long_answer_is_judged():
    def answer(verb, floor):
        lines = [f"Shelf {number} {verb} spare parts." for number in range(300)]
        return " ".join([*lines, f"The lift stops on the {floor} floor."])

    assert reasons(answer("is for", "third"), answer("has", "fourth")) == {"number"}


PIECES = [
    *"0 1 12 2025 1/0 , . - : $ % k not no yes 不 万 月 日 ٣ ² ½ İ é May mg @ / _ \\ ' （ 네 म ि".split(),
    " ",
    "\n",
    "9" * 5000,
]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(*[st.lists(st.sampled_from(PIECES) | st.characters(), max_size=12).map("".join)] * 3)
def test_any_text_gets_a_verdict(shared, one, other):
    assert found([call(answer=f"It is {shared}{one}a")], [call(answer=f"It is {shared}{other}b")])
